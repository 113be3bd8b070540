"""False discovery rates and drift, against SciPy's formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lgkde.stats.calibration import Calibration
from lgkde.stats.drift import DriftCheck, chance_of_flags, most_false_alarms
from lgkde.stats.fdr import discover


def calibration_of(rng, count, gamma_th=0.05):
    return Calibration(np.sort(rng.normal(size=count)), *rng.poisson(20, (2, count)), gamma_th)


@pytest.mark.parametrize("seed", range(5))
def test_the_cutoff_is_benjamini_and_hochbergs(seed):
    rng = np.random.default_rng(seed)
    calibration = calibration_of(rng, 1000)
    p_values = pd.Series(calibration.p_values(np.append(rng.normal(size=2000), rng.normal(3.5, size=200))))
    found = discover([p_values[:700], pd.Series([np.nan]), p_values[700:]], calibration, 0.1)
    assert ((p_values <= found.cutoff) == (stats.false_discovery_control(p_values) <= 0.1)).all()
    assert found.cutoff > 0 and not found.too_small


def test_the_rate_holds_on_average_and_never_passes_gamma():
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        calibration = calibration_of(rng, 500)
        p_values = calibration.p_values(np.append(rng.normal(size=900), rng.normal(3, size=100)))
        flags = p_values <= discover([pd.Series(p_values)], calibration, 0.2).cutoff
        shares.append(flags[:900].sum() / max(flags.sum(), 1))
    assert 0.12 < np.mean(shares) <= 0.2
    assert discover([pd.Series(p_values)], calibration, 0.99).cutoff <= 0.05


def test_a_small_calibration_set_is_named():
    calibration = calibration_of(np.random.default_rng(0), 99)
    found = discover([pd.Series([0.01] * 2 + [0.5] * 998)], calibration, 0.1)
    assert (found.cutoff, found.too_small) == (0, True)
    assert "at least 100 of these 1,000" in found.note and "needs 4,999 held-out graphs" in found.note
    assert not discover([pd.Series([0.5] * 1000)], calibration, 0.1).too_small


@pytest.mark.parametrize(("flagged", "graphs", "held_out"), [(1, 1, 19), (9, 100, 99), (700, 10000, 400), (50, 50, 30)])
def test_the_chance_of_flags_is_beta_binomial(flagged, graphs, held_out):
    rank = int(0.05 * (held_out + 1))
    expected = stats.betabinom.pmf(np.arange(flagged, graphs + 1), graphs, rank, held_out + 1 - rank).sum()
    assert chance_of_flags(flagged, graphs, 0.05, held_out) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("graphs", [0, 1, 500, 20_000])
def test_the_most_false_alarms_allow_for_both_samples(graphs):
    calibration = calibration_of(np.random.default_rng(0), 199)
    assert most_false_alarms(graphs, calibration) == stats.betabinom.ppf(0.995, graphs, 10, 190)


def test_drift_counted_in_pieces_has_the_exact_distance():
    rng = np.random.default_rng(0)
    calibration = calibration_of(rng, 300)
    drop = pd.DataFrame({"p_value": calibration.p_values(rng.normal(size=900))})
    drop["nodes"], drop["edges"] = rng.poisson([[26], [20]], (2, 900))
    check = DriftCheck(calibration)
    for piece in (drop[:100], drop[100:]):
        check.add(piece)
    result, rest = check.assess(), drop["nodes"][drop["p_value"] > 0.05]
    assert (result["verdict"], result["moved"]) == ("drift", ["nodes"])
    assert result["tests"]["nodes"]["distance"] == pytest.approx(stats.ks_2samp(rest, calibration.nodes).statistic)
    assert result["tests"]["nodes"]["median"] == rest.median()
