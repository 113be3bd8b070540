"""Running the flows without a team's workers: from a command, or on the schedules of `lgkde serve`."""
