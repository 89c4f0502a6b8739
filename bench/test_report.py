"""Run with `python3 -m unittest bench.test_report`."""

import unittest

from bench.calls.coverage import template_of
from bench.load import Run
from bench.measure import Series
from bench.report import LEVERET, RABBITMQ, Result, as_markdown
from bench.workloads import Metric, Target, Workload


def judge(
    target: Target, leveret: list[float], rabbitmq: list[float], failures: tuple[str, ...] = ()
) -> tuple[float | None, bool | None]:
    series = {
        broker: Series([Run({target.metric: figure}, {}, 5, list(failures)) for figure in figures])
        for broker, figures in ((LEVERET, leveret), (RABBITMQ, rabbitmq))
    }
    result = Result(Workload("example", (target,)), series)
    return result.ratio(target), result.met(target)


class Verdicts(unittest.TestCase):
    def test_a_rate_is_judged_by_the_ratio_of_medians(self) -> None:
        self.assertEqual(judge(Target(Metric.DELIVERIES, 15), [1, 150, 900], [10]), (15, True))
        self.assertEqual(judge(Target(Metric.DELIVERIES, 15), [140], [10]), (14, False))

    def test_lower_latency_is_better(self) -> None:
        self.assertEqual(judge(Target(Metric.LATENCY, 3), [100], [400]), (4, True))

    def test_only_a_ratio_needs_rabbitmq(self) -> None:
        self.assertEqual(judge(Target(Metric.PAUSE, at_most=60), [61], []), (None, False))
        self.assertEqual(judge(Target(Metric.DELIVERIES, 15), [150], []), (None, None))

    def test_a_floor_must_be_reached(self) -> None:
        verdicts = [judge(Target(Metric.LINES, at_least=500), [figure], [])[1] for figure in (499, 500)]
        self.assertEqual(verdicts, [False, True])

    def test_no_speed_makes_up_for_a_failed_check(self) -> None:
        self.assertEqual(judge(Target(Metric.DELIVERIES, 15), [900], [10], ("1 damaged",)), (90, False))

    def test_the_worst_part_stands_for_all_and_each_miss_is_named(self) -> None:
        target = Target(Metric.WORST_ROUTE, 1)
        times: dict[str, dict[str, float]] = {
            LEVERET: {"own": 900, "quick": 50, "slow": 3, "slowest": 8},
            RABBITMQ: {"quick": 500, "slow": 2, "slowest": 2},
        }
        series = {broker: Series([Run({}, parts={target.metric: parts})]) for broker, parts in times.items()}
        result = Result(Workload("example", (target,)), series)
        name, worst = result.worst(target)
        self.assertEqual((name, worst.ratio(target), worst.met(target)), ("slowest", 0.25, False))
        misses = as_markdown([result], with_cpu=False).partition("miss their target")[2]
        self.assertEqual([name for name in times[LEVERET] if f"`{name}`" in misses], ["slow", "slowest"])


class Coverage(unittest.TestCase):
    def test_a_call_covers_only_the_route_that_serves_it(self) -> None:
        routes = ["GET queues/{vhost}", "GET queues/detailed", "PUT queues/{vhost}/{name}"]
        calls = ["GET queues/detailed", "GET queues/%2f?page=1", "GET queues/%2f/jobs"]
        self.assertEqual([template_of(call, routes) for call in calls], [routes[1], routes[0], calls[2]])
