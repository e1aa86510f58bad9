"""Runs every query of the dashboard and of the alert rules on a Prometheus that scrapes a single
server and a replica. Usage: test_monitoring.py BINARY DATABASE_URL"""

import contextlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import redis

ROOT = Path(__file__).resolve().parents[2]
MONITORING = ROOT / "packaging/monitoring"
TOKEN = "secret"
# The alerts whose conditions this test brings about, with the filters that they must name.
PROVOKED = {
    "BloomsrvDown": {None},
    "BloomsrvRefusingAdds": {None},
    "BloomsrvFilterNearlyFull": {"full"},
    "BloomsrvServerErrors": {None},
}

http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(what, attempt):
    deadline = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def start(cleanup, log, command, ready):
    """Returns the match of the pattern `ready` in the program's output."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)

    def is_ready():
        assert process.poll() is None, log.read_text()
        return re.search(ready, log.read_text(), re.DOTALL)

    return wait_for(command[0], is_ready)


class Server:
    def __init__(self, cleanup, log, binary, *options):
        command = [binary, "--port", "0", "--resp-port", "0", "--threads", "1"]
        command += ["--max-memory", "64MiB", "--token", TOKEN, *options]
        ready = start(cleanup, log, command, r"Redis protocol on \S+:(\d+).*on http://(\S+)\n")
        self.redis = redis.Redis("127.0.0.1", int(ready[1]), password=TOKEN).execute_command
        self.instance = ready[2]

    def status(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{self.instance}{path}", data, headers)
        try:
            return http.open(request, timeout=30).status
        except urllib.error.HTTPError as error:
            return error.code

    def create_filters(self):
        wait_for("readiness", lambda: self.status("/readyz") == 200)
        self.redis("BF.RESERVE", "growing", 0.01, 100)
        self.redis("BF.RESERVE", "full", 0.001, 100, "NONSCALING")
        for name, command in ("bloom-grown", "BF.LOADCHUNK"), ("cuckoo-plain", "CF.LOADCHUNK"):
            fixture = json.loads((ROOT / f"tests/fixtures/redisbloom/{name}.json").read_text())
            for iterator, chunk in fixture["dump"]:
                if iterator != 0:
                    self.redis(command, name, iterator, bytes.fromhex(chunk))

    def drive(self, turn):
        items = [f"{turn}-{i}" for i in range(200)]
        assert self.status("/filters/growing/add", items[:10] * 2) == 200
        assert self.status("/filters/full/add", items) == 409
        self.redis("BF.MEXISTS", "growing", *items)
        too_large = {"name": "large", "item_count": 1e9, "false_positive_rate": 0.01}
        assert self.status("/filters", too_large) == 507


class Prometheus:
    def __init__(self, cleanup, folder, instances):
        scraped = {"static_configs": [{"targets": instances}]}
        # JSON is YAML too.
        config = {
            "global": {"scrape_interval": "250ms"},
            "rule_files": [str(MONITORING / "alerts.yml")],
            "scrape_configs": [
                {"job_name": "bloomsrv", "authorization": {"credentials": TOKEN}, **scraped},
                {"job_name": "bloomsrv-without-token", **scraped},
            ],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", f"--config.file={folder}/prometheus.yml"]
        command += [f"--storage.tsdb.path={folder}/series", "--web.listen-address=127.0.0.1:0"]
        ready = r'(?=.*Server is ready).*"Listening on"[^\n]* address=(\S+)'
        self.address = start(cleanup, folder / "prometheus.log", command, ready)[1]

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            return json.load(http.open(url, timeout=30))["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expression):
        """The labels of each series that has a number."""
        result = self.get("query", query=expression)["result"]
        return [series["metric"] for series in result if series["value"][1] != "NaN"]

    def check_selectors(self, expression):
        """A misspelt name or label makes no error, and can hide behind an `or` or a threshold."""
        for selector in re.findall(r"\b(?:bloomsrv_\w+|process_\w+|up)(?:\{.*?\})?", expression):
            assert self.query(selector), f"no data for {selector} in {expression}"


def check_dashboard(prometheus, instances):
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}
    assert variables.keys() == {"datasource", "instance"}
    choices = variables["instance"]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", choices).groups()
    assert prometheus.get(f"label/{label}/values", **{"match[]": metric}) == sorted(instances)

    count = 0
    for panel in dashboard["panels"]:
        if panel["type"] == "row":
            assert not panel.get("panels"), "a collapsed row hides its queries from this test"
            continue
        assert panel["datasource"]["uid"] == "${datasource}", panel["title"]
        for target in panel["targets"]:
            template = target["expr"].replace("$__rate_interval", "1m")
            expression = template.replace("$instance", "|".join(instances))
            prometheus.check_selectors(expression)
            found = prometheus.query(expression)
            assert found, f"no data for {expression}"
            for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                assert all(label in labels for labels in found), f"no {label} in {expression}"
            assert not prometheus.query(template.replace("$instance", "none")), template
            count += 1
    return count


def check_rules(prometheus):
    rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert PROVOKED.keys() <= {rule["name"] for rule in rules}
    cases = (ROOT / "tests/clients/alerts_test.yml").read_text()
    for rule in rules:
        name = rule["name"]
        assert f"alertname: {name}\n" in cases, f"{name} has no firing case"
        quiet = rf"alertname: {name},.*exp_alerts: \[\]"
        assert re.search(quiet, cases), f"{name} has no quiet case"
        prometheus.check_selectors(rule["query"])
        filters = {labels.get("filter") for labels in prometheus.query(rule["query"])}
        assert filters == PROVOKED.get(name, set()), f"{name} holds for {filters}"
    # BloomsrvRateAboveTarget was quiet in spite of this.
    above = "bloomsrv_filter_false_positive_ratio > bloomsrv_filter_target_false_positive_ratio"
    assert "cuckoo-plain" in {labels["filter"] for labels in prometheus.query(above)}
    return len(rules)


def main(binary, database_url):
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        single = ["--data-dir", folder / "data", "--source-url", database_url]
        servers = [
            Server(cleanup, folder / "single.log", binary, *single),
            Server(cleanup, folder / "replica.log", binary, "--cluster-url", database_url),
        ]
        instances = [server.instance for server in servers]
        prometheus = Prometheus(cleanup, folder, instances)
        for server in servers:
            server.create_filters()
        turns = itertools.count()

        def has_rates():
            turn = next(turns)
            for server in servers:
                server.drive(turn)
            rising = 'changes(bloomsrv_errors_total{status="507"}[1m]) >= 2'
            return len(prometheus.query(rising)) == len(servers)

        wait_for("scrapes", has_rates)
        wait_for("the source filter", lambda: prometheus.query("bloomsrv_source_fresh == 1"))
        queries = check_dashboard(prometheus, instances)
        rules = check_rules(prometheus)
        print(f"Prometheus, with {queries} dashboard queries and {rules} rules: ok")


main(*sys.argv[1:])
