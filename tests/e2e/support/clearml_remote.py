"""Reads tasks back through ClearML's API, from the stand-in or from a real server."""

import base64
import json
import urllib.request

import pytest

from harness import wait_until


class Remote:
    """Reads a task back through the API."""

    def __init__(self, environment):
        self.environment = environment
        pair = f"{environment['CLEARML_API_ACCESS_KEY']}:{environment['CLEARML_API_SECRET_KEY']}"
        self.authorisation = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self.authorisation = f"Bearer {self.call('auth.login')['token']}"

    def fetch(self, url, body=None):
        headers = {"Authorization": self.authorisation, "Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, body, headers)).read()

    def call(self, name, **fields):
        url = f"{self.environment['CLEARML_API_HOST']}/v2.23/{name}"
        return json.loads(self.fetch(url, json.dumps(fields).encode()))["data"]

    def task(self, run):
        tag = "stoker-" + json.loads((run.path / "run.json").read_text())["id"]
        (only,) = self.call("tasks.get_all", tags=[tag], search_hidden=True)["tasks"]
        return only

    def events(self, run, kind):
        return self.call(
            "events.get_task_events", task=self.task(run)["id"], event_type=kind, batch_size=10000
        )["events"]

    def log(self, run):
        return self.console(self.task(run)["id"])

    def console(self, task):
        lines = self.call("events.get_task_log", task=task, order="asc", batch_size=5000)["events"]
        return "".join(each["msg"].removesuffix("\n") + "\n" for each in lines)

    def get(self, task):
        (only,) = self.call("tasks.get_all", id=[task], search_hidden=True)["tasks"]
        return only

    def series(self, run, metric, variant):
        points = self.events(run, "training_stats_scalar")
        return {
            each["iter"]: each["value"]
            for each in points
            if (each["metric"], each["variant"]) == (metric, variant)
        }

    def assert_has_all_points(self, run):
        # A real server takes a moment to show what it has stored.
        wanted = pytest.approx(run.series("train/loss"))
        wait_until(lambda: self.series(run, "loss", "train") == wanted, "all points are there")
