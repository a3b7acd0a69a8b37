"""A strict stand-in for ClearML's API and file servers, with the real one's known quirks.

Each of Stoker's requests is held against the schemas in the official clearml package. What a real
server would tolerate, but a client shouldn't do, goes to `complaints`. ClearML's own agent and SDK
are served too, without those checks.
"""

import base64
import copy
import email.parser
import functools
import importlib
import json
import re
import threading
import time
import urllib.parse
import uuid

import jsonschema

from servers import Server

ACCESS_KEY, SECRET_KEY = "ACCESS0KEY", "very-secret-key"
DATE_OR_TIME = re.compile(r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?|\d\d:\d\d:\d\d)\Z")
STATUS_CALLS = ("tasks.completed", "tasks.failed", "tasks.stopped", "tasks.started")
FLOAT32_MAX = 3.4028235e38


class ApiError(Exception):
    pass


@functools.cache
def schema_of(call):
    service, action = call.split(".")
    module = importlib.import_module(f"clearml.backend_api.services.v2_23.{service}")
    name = "".join(word.title() for word in action.split("_")) + "Request"
    return getattr(module, name)._schema


@functools.cache
def event_validator(kind):
    names = {
        "training_stats_scalar": "metrics_scalar_event",
        "training_debug_image": "metrics_image_event",
        "log": "task_log_event",
    }
    definitions = schema_of("events.add")["definitions"]
    return jsonschema.Draft4Validator({**definitions[names[kind]], "definitions": definitions})


def texts_in(value):
    if isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif isinstance(value, str):
        yield value


class ClearMl(Server):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
        self.tokens, self.complaints = set(), []
        self.projects, self.tasks, self.models, self.events, self.files = {}, {}, {}, {}, {}
        self.pings = 0
        self.poisoned_metric = None
        self.environment = {
            "CLEARML_API_HOST": self.url,
            "CLEARML_FILES_HOST": f"{self.url}/files",
            "CLEARML_WEB_HOST": self.url,
            "CLEARML_API_ACCESS_KEY": ACCESS_KEY,
            "CLEARML_API_SECRET_KEY": SECRET_KEY,
        }

    def respond(self, request):
        with self.lock:
            try:
                if request.path.startswith("/files"):
                    return self.serve_file(request)
                status, subcode, data = 200, 0, self.serve_call(request)
            except ApiError as error:
                (status, subcode), data = error.args, {}
            except (jsonschema.ValidationError, AssertionError) as error:
                self.complaints.append(f"{request.path}: {error}")
                status, subcode, data = 400, 12, {}
        meta = {"result_code": status, "result_subcode": subcode, "result_msg": "as scripted"}
        return status, {}, json.dumps({"meta": meta, "data": data}).encode()

    def authorise(self, request):
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            raise ApiError(401, 30)

    def serve_file(self, request):
        self.authorise(request)
        if request.method == "GET":
            return 200, {}, self.files[urllib.parse.unquote(request.path.removeprefix("/files/"))]
        if request.method == "DELETE":
            del self.files[request.path.removeprefix("/files/")]
            return 200, {}, b"{}"
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        stored = []
        for part in email.parser.BytesParser().parsebytes(head + request.body).get_payload():
            path = part.get_param("name", header="content-disposition")
            assert ".." not in path.split("/"), path
            if part.get_filename():
                self.files[path] = part.get_payload(decode=True)
                stored.append(path)
        return 200, {}, json.dumps(stored).encode()

    def new_token(self):
        """ClearML's own clients read the server's version from it."""
        claims = {"api_version": "2.34", "server_version": "2.3.0", "feature_set": "basic"}
        claims |= {"iat": int(time.time()), "exp": int(time.time()) + 30 * 86400}
        claims |= {"identity": {"user": "tests", "company": "tests", "user_name": "tests"}}
        parts = [{"alg": "HS256", "typ": "JWT"}, claims, uuid.uuid4().hex]
        encoded = (base64.urlsafe_b64encode(json.dumps(each).encode()) for each in parts)
        self.tokens.add(token := b".".join(each.rstrip(b"=") for each in encoded).decode())
        return token

    def serve_call(self, request):
        call = request.path.rpartition("/")[2].partition("?")[0]
        if call == "auth.login":
            wanted = base64.b64encode(f"{ACCESS_KEY}:{SECRET_KEY}".encode()).decode()
            given = request.headers.get("Authorization", "")
            if given != f"Basic {wanted}" and given.removeprefix("Bearer ") not in self.tokens:
                raise ApiError(401, 22)
            return {"token": self.new_token()}
        self.authorise(request)
        is_stokers = request.headers["User-Agent"] == "stoker"
        if call == "events.add_batch":
            assert request.headers["Content-Type"] == "application/json-lines" or not is_stokers
            return self.add_events(request.body.decode().removesuffix("\n").split("\n"), is_stokers)
        fields = json.loads(request.body or "{}")
        if is_stokers:
            schema = schema_of(call)
            jsonschema.Draft4Validator(schema).validate(fields)
            assert not set(fields) - set(schema["properties"]), f"unknown fields in {fields}"
            assert not any(map(DATE_OR_TIME.match, texts_in(fields))), fields
        elif call not in STATUS_CALLS and not hasattr(self, call.replace(".", "_")):
            return {"updated": 1}
        if call in STATUS_CALLS:
            return self.change_status(call.removeprefix("tasks."), **fields)
        return getattr(self, call.replace(".", "_"))(**fields) or {}

    def task(self, task):
        if task not in self.tasks:
            raise ApiError(400, 101)
        return self.tasks[task]

    def editable(self, task, force=True):
        found = self.task(task)
        if found["status"] != "created" and not (force and found["status"] == "in_progress"):
            raise ApiError(400, 110)
        return found

    def projects_get_all(self, name="", **_):
        return {
            "projects": [{"id": id} for id, each in self.projects.items() if re.search(name, each)]
        }

    def projects_create(self, name, **_):
        name = "/".join(segment.strip() for segment in name.split("/"))
        assert all(len(segment) >= 3 for segment in name.split("/")), name
        if name in self.projects.values():
            raise ApiError(400, 801)
        self.projects[id := uuid.uuid4().hex] = name
        return {"id": id}

    def tasks_create(self, **fields):
        assert len(fields["name"]) >= 3
        id = uuid.uuid4().hex
        fresh = {"status": "created", "status_message": "", "runtime": {}}
        fresh |= {"started": None, "active_duration": None}
        self.tasks[id] = {
            **{"hyperparams": {}, "configuration": {}, "script": {}, "tags": []},
            **fields,
            **fresh,
            "id": id,
            "execution": {"artifacts": []},
            "models": {"output": []},
        }
        return {"id": id}

    def tasks_get_all(self, id=None, tags=None, project=None, only_fields=None, **_):
        wanted = only_fields and ["id", *(each.partition(".")[0] for each in only_fields)]
        found = [
            {key: value for key, value in task.items() if key in (wanted or task)}
            for task in self.tasks.values()
            if task["id"] in (id or self.tasks)
            and task["project"] in (project or self.projects)
            and (not tags or set(tags) & set(task["tags"]))
        ]
        return {"tasks": found}

    def change_status(self, to, task, force=False, status_message="", **_):
        found, to = self.task(task), "in_progress" if to == "started" else to
        forbidden = found["status"] in ("failed", "published") or (
            found["status"] == "created" and to != "in_progress"
        )
        if forbidden and not force:
            raise ApiError(400, 110)
        if to == "in_progress" and found["status"] != to:
            found.update(
                started=time.strftime("%FT%T") + f".{time.time_ns() % 10**6:06}",
                active_duration=None,
            )
        found.update(status=to, status_message=status_message)
        return {"updated": 1}

    def tasks_ping(self, task, **_):
        self.pings += 1
        if (found := self.tasks.get(task, {})).get("status") == "in_progress":
            found["active_duration"] = 1

    def tasks_get_by_id(self, task, **_):
        return {"task": self.task(task)}

    def tasks_edit(self, task, force=False, **fields):
        """With `force`, it changes a task in any state, even a published one."""
        found = self.task(task) if force else self.editable(task, False)
        for section in fields.get("hyperparams", {}).values():
            assert all(isinstance(each["value"], str) for each in section.values())
        for key in set(fields) & {"script", "execution", "models"}:
            fields[key] = found[key] | fields[key]
        found.update(fields)
        return {"updated": 1}

    def tasks_clone(self, task):
        original = copy.deepcopy(self.task(task))
        return self.tasks_create(
            **original | {"parent": original.get("parent", task), "system_tags": []}
        )

    def tasks_delete(self, task, **_):
        del self.tasks[task]

    def tasks_dequeue(self, **_):
        return {"updated": 0}

    def tasks_stop(self, task):
        """Under an agent, the task only learns that it is to stop."""
        self.task(task)["status_message"] = "stopping"

    def tasks_add_or_update_artifacts(self, task, artifacts, **_):
        execution = self.editable(task)["execution"]
        by_key = {each["key"]: each for each in execution["artifacts"] + artifacts}
        execution["artifacts"] = list(by_key.values())

    def tasks_add_or_update_model(self, task, name, model, **_):
        self.editable(task)["models"]["output"] = [{"name": name, "model": model}]

    def models_create(self, **fields):
        id = uuid.uuid4().hex
        self.models[id] = {"ready": True, **fields, "id": id}
        return {"id": id}

    def models_edit(self, model, **fields):
        self.models[model].update(fields)

    def models_get_all(self, task, **_):
        return {"models": [each for each in self.models.values() if each["task"] in task]}

    def events_get_task_events(self, task, event_type, **_):
        return {
            "events": [
                each
                for each in self.events.values()
                if (each["task"], each["type"]) == (task, event_type)
            ]
        }

    def events_get_task_log(self, task, **_):
        """Lines of one millisecond come back reversed."""
        lines = self.events_get_task_events(task, "log")["events"]
        return {"events": sorted(lines, key=lambda each: -each["timestamp"])[::-1]}

    def add_events(self, lines, is_stokers):
        for line in lines:
            event = json.loads(line)
            if is_stokers:
                event_validator(event["type"]).validate(event)
            if self.tasks.get(event["task"], {}).get("status", "published") == "published":
                raise ApiError(400, 131)
            texts = [event.get(key, "") for key in ("metric", "variant", "msg")]
            assert not any(DATE_OR_TIME.match(text) for text in texts), texts
            assert abs(event.get("value", 0)) <= FLOAT32_MAX, event
            if self.poisoned_metric == (event.get("metric"), event.get("iter")):
                raise ApiError(500, 100)
            parts = [
                str(event[key]) for key in ("task", "iter", "metric", "variant") if key in event
            ]
            self.events[uuid.uuid4() if event["type"] == "log" else "-".join(parts)] = event
        return {"added": len(lines), "errors": 0, "errors_info": {}}
