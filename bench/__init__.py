"""Measures Leveret and RabbitMQ side by side. Run it from the project's root: `python3 -m bench`."""


class BenchError(Exception):
    """Something kept a workload from being measured."""
