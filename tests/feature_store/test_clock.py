import numpy as np
import pytest

from feature_store.clock import DAY, SILENCE, Clock, clock_time

START = 1_500_000_000
YEAR = 365 * DAY


def clock_after(*gaps):
    clock = Clock()
    return clock, clock.advance(START + np.cumsum([0, *gaps]))


def test_it_keeps_real_time_while_events_keep_coming():
    clock, readings = clock_after(5, DAY, SILENCE)
    assert np.diff(readings).tolist() == [5, DAY, SILENCE]
    assert clock.reading(clock.latest + 100.9) == readings[-1] + 100


def test_a_silence_counts_as_the_gap_before_it_and_at_most_a_day():
    assert np.diff(clock_after(60, YEAR, 7)[1]).tolist() == [60, 60, 7]
    assert np.diff(clock_after(2 * DAY, YEAR, YEAR)[1]).tolist() == [2 * DAY, DAY, DAY]


def test_an_old_export_is_read_as_of_its_last_activity_and_its_first_new_event_agrees():
    clock, readings = clock_after(30, 60)
    today = clock.latest + 8 * YEAR
    assert clock.reading(today) == readings[-1] + 60
    assert clock.advance(np.array([today]))[0] == readings[-1] + 60


def test_it_never_reads_earlier_than_its_latest_event():
    clock, readings = clock_after(60, YEAR)
    assert clock.reading(START) == clock.reading(0) == readings[-1]


def test_a_late_event_takes_its_old_reading_and_moves_nothing():
    clock, readings = clock_after(60, YEAR, 60)
    latest = clock.latest
    late = clock.advance(np.array([START, START + 60 + YEAR // 2]))
    assert late.tolist() == [readings[0], readings[2]]
    assert clock.latest == latest


@pytest.mark.parametrize("seed", range(3))
def test_readings_never_fall_or_change_whatever_the_batches_and_reloads(seed):
    rng = np.random.default_rng(seed)
    gaps = rng.choice([0, 1, 600, DAY, SILENCE, SILENCE + 1, 40 * DAY], 300)
    whole, readings = clock_after(*gaps)
    times, clock, pieces = START + np.cumsum([0, *gaps]), Clock(), []
    for batch in np.split(times, np.sort(rng.integers(0, len(times), 20))):
        pieces += clock.advance(batch).tolist()
        clock = Clock(clock.arrays())
    assert pieces == readings.tolist() == [clock_time(whole.pauses, time) for time in times]
    anytime = np.sort(rng.integers(START, times[-1], 2000))
    assert (np.diff([clock_time(whole.pauses, time) for time in anytime]) >= 0).all()
