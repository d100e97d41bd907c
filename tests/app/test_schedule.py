import subprocess
import sys

from app.schedule import HOUR, Schedule


def test_runs_start_after_an_hour_one_at_a_time_and_keep_their_pace_across_a_restart(tmp_path):
    runs = []

    def train():
        runs.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))
        return runs[-1]

    def runs_at(hours, every_hours=6):
        schedule.tick(hours * HOUR, every_hours)
        return len(runs)

    schedule = Schedule(tmp_path / "mark", 0, train)
    assert [runs_at(0.9), runs_at(1, every_hours=None), runs_at(1), runs_at(7)] == [0, 0, 1, 1]
    runs[0].communicate(b"\n")
    schedule = Schedule(tmp_path / "mark", 2 * HOUR, train)
    assert [runs_at(6.9), runs_at(7)] == [1, 2]
    runs[1].communicate(b"\n")
