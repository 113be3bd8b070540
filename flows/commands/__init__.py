"""What the workspace's commands do and print. `lgkde.cli.workspace` parses their arguments."""
