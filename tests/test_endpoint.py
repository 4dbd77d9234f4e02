"""`Endpoint` against a scripted server for faults, and against real MLflow and MLServer."""

import logging
import pickle
import socket
import threading
import traceback
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from requests.auth import HTTPDigestAuth

from aid_nb import Endpoint
from aid_nb.blackbox.client import QueryClient
from aid_nb.blackbox.endpoint import EndpointError
from aid_nb.blackbox.replies import ReplyError
from tests.servers import mlflow_server, mlserver, scripted_server

ROWS = pd.DataFrame({"age": [71.5, None], "ward": ["Oncology", None]}, index=["Ann Lee", "Bob Ray"])
RISKS = (200, {}, {"predictions": [0.25, 0.75]})


def replying(*replies):
    """A server that gives these replies in turn, and then repeats the last."""
    waiting = list(replies)
    return scripted_server(lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0])


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", seconds.append)
    return seconds


def test_only_the_columns_are_sent_with_null_for_missing():
    with replying(RISKS) as server:
        assert Endpoint(server.url)(ROWS) == [0.25, 0.75]
    (request,) = server.requests
    assert request.json["dataframe_split"] == {
        "columns": ["age", "ward"],
        "data": [[71.5, "Oncology"], [None, None]],
    }
    assert b"Ann" not in request.content and "Authorization" not in request.headers


def test_back_off_doubles_up_to_its_cap(waits):
    with replying(*[(status, {}, {}) for status in (429, 500, 502, 503, 504)], RISKS) as server:
        assert Endpoint(server.url, max_wait=3)(ROWS) == [0.25, 0.75]
    assert waits == [1, 2, 3, 3]


@pytest.mark.parametrize("failures", [0, 2, 9])
def test_every_try_is_in_the_ledger_and_the_budget_is_charged_once(failures, waits, tmp_path):
    with replying(*[(503, {}, {})] * failures, RISKS) as server, suppress(EndpointError):
        (client := QueryClient(Endpoint(server.url), 2, tmp_path / "ledger")).ask(ROWS)
    assert len(server.requests) == min(failures + 1, 6)
    assert (len(client.ledger.to_frame()), client.spent) == (2 * len(server.requests), 2)


def test_a_request_that_authentication_repeats_is_in_the_ledger(tmp_path):
    challenge = (401, {"WWW-Authenticate": 'Digest realm="vendor", nonce="1"'}, {})
    with replying(challenge, RISKS) as server:
        endpoint = Endpoint(server.url, auth=HTTPDigestAuth("hospital", "made up"))
        (client := QueryClient(endpoint, 2, tmp_path / "ledger")).ask(ROWS)
    assert client.ledger.disclosure().sendings == 2 * len(server.requests) == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "predictions", [[None, 0.75], [-1, 0.75], [None, [0.25, 0.75]], [None, {"risk": 0.75}]]
)
def test_a_null_prediction_is_unanswered(predictions, tmp_path):
    with replying((200, {}, {"predictions": predictions})) as server:
        risks = QueryClient(Endpoint(server.url), 2, tmp_path / "ledger").ask(ROWS, gaps=True)
    np.testing.assert_array_equal(risks, [[np.nan], [0.75]])


def test_retries_end(waits):
    with replying((503, {}, {})) as server, pytest.raises(EndpointError, match="HTTP 503"):
        Endpoint(server.url, retries=2)(ROWS)
    assert len(server.requests) == 3


def test_retry_after_is_obeyed_and_a_long_one_stops_the_run(waits):
    replies = [(429, {"Retry-After": seconds}, {}) for seconds in (7, 3600)]
    with replying(*replies) as server, pytest.raises(EndpointError, match="3,600 s"):
        Endpoint(server.url)(ROWS)
    assert waits == [7] and len(server.requests) == 2


def test_a_time_out_is_not_repeated_and_counts_as_disclosed(tmp_path):
    release = threading.Event()
    with scripted_server(lambda request: release.wait(30) and RISKS) as server:
        client = QueryClient(Endpoint(server.url, timeout=0.3), budget=5, ledger=tmp_path / "ledger")
        with pytest.raises(EndpointError, match="in time"):
            client.ask(ROWS)
        release.set()
    assert (len(server.requests), client.spent) == (1, 2)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_records_do_not_follow_a_redirect(status):
    with (
        replying(RISKS) as elsewhere,
        replying((status, {"Location": elsewhere.url}, {})) as server,
        pytest.raises(EndpointError, match="redirect"),
    ):
        Endpoint(server.url)(ROWS)
    assert not elsewhere.requests


def test_plain_http_ignores_a_proxy(monkeypatch):
    with replying(RISKS) as proxy, replying(RISKS) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        Endpoint(server.url)(ROWS)
    assert (len(proxy.requests), len(server.requests)) == (0, 1)


def test_plain_http_elsewhere_is_refused_before_any_lookup(monkeypatch):
    for name in ("getaddrinfo", "socket"):
        monkeypatch.setattr(socket, name, lambda *args, **kwargs: pytest.fail("The network was touched."))
    with pytest.raises(ValueError, match="unencrypted"):
        Endpoint("http://vendor.invalid/invocations")
    assert Endpoint("http://vendor.invalid/invocations", allow_http=True).hosted


def test_the_token_is_sent_and_kept_nowhere(monkeypatch, tmp_path):
    monkeypatch.setenv("VENDOR_KEY", "s3cret\n")
    with replying(RISKS) as server:
        endpoint = Endpoint(server.url + "?key=s3cret-too", token_env="VENDOR_KEY")
        QueryClient(endpoint, budget=5, ledger=tmp_path / "ledger").ask(ROWS)
        Endpoint(server.url, token_env="VENDOR_KEY", token_header="X-Api-Key")(ROWS)
    assert server.requests[0].headers["Authorization"] == "Bearer s3cret"
    assert server.requests[1].headers["X-Api-Key"] == "s3cret"
    assert all(b"s3cret" not in path.read_bytes() for path in tmp_path.iterdir())
    assert b"s3cret" not in pickle.dumps(Endpoint(server.url, token_env="VENDOR_KEY"))
    monkeypatch.setenv("VENDOR_KEY", "s3cret\nX-Other: 1")
    for variable in ("VENDOR_KEY", "s3cret"):
        with pytest.raises(ValueError) as error:
            Endpoint(server.url, token_env=variable)
        assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("status", [200, 400, 401, 413, 500])
def test_no_error_or_log_repeats_a_record(status, caplog, waits):
    caplog.set_level(logging.DEBUG)
    with (
        scripted_server(lambda request: (status, {}, b"Failed on " + request.content)) as server,
        pytest.raises((EndpointError, ReplyError)) as error,
    ):
        Endpoint(server.url)(ROWS)
    assert "Oncology" not in "".join(traceback.format_exception(error.value)) + caplog.text


def test_a_server_that_hangs_up_gets_a_plain_error():
    def hang_up(request):
        request.connection.shutdown(socket.SHUT_RDWR)
        return RISKS

    with scripted_server(hang_up) as server, pytest.raises(EndpointError, match="connection failed"):
        Endpoint(server.url)(ROWS)


def test_no_request_passes_either_size_limit(tmp_path):
    rows = np.random.default_rng(0).random((90, 8))
    for name, limits in {"rows": {"batch_size": 7}, "bytes": {"max_bytes": 1400}}.items():
        with scripted_server(lambda request: (200, {}, [row[0] for row in request.json["inputs"]])) as server:
            risks = QueryClient(Endpoint(server.url, **limits), budget=90, ledger=tmp_path / name).ask(rows)
        assert risks[:, 0].tolist() == rows[:, 0].tolist()
        assert all(len(each.content) <= 1400 and len(each.json["inputs"]) <= 8 for each in server.requests)


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [False, True]])
def test_labels_bring_a_warning(labels):
    with replying((200, {}, {"predictions": labels})) as server, pytest.warns(match="pyfunc_predict_fn"):
        Endpoint(server.url)(ROWS)


def test_a_new_version_stops_the_run(tmp_path):
    replies = [(200, {}, {"predictions": [0.5], "modelVersionId": version}) for version in "12"]
    with replying(*replies) as server, pytest.raises(ValueError, match="from 1 to 2"):
        QueryClient(Endpoint(server.url, "vertex", batch_size=1), budget=5, ledger=tmp_path / "ledger").ask(
            ROWS
        )


def test_open_inference_falls_back_once_to_the_default_output(tmp_path):
    def respond(request):
        if request.json is None or "outputs" in request.json:
            return 400, {}, {"error": "unknown output"}
        return 200, {}, {"outputs": [{"name": "output-0", "shape": [2], "data": [0.25, 0.75]}]}

    with scripted_server(respond) as server:
        endpoint = Endpoint(server.url + "/infer", "open-inference")
        client = QueryClient(endpoint, 2, tmp_path / "ledger")
        assert client.ask(ROWS)[:, 0].tolist() == endpoint(ROWS).tolist() == [0.25, 0.75]
    assert client.ledger.disclosure().sendings == 4
    assert [request.command for request in server.requests] == ["GET", "POST", "POST", "POST"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("serve", "protocol", "version"), [(mlflow_server, "mlflow", None), (mlserver, "open-inference", "v7")]
)
def test_a_real_server_gives_its_models_own_probabilities(serve, protocol, version, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, 400),
            "lactate": np.where(rng.random(400) < 0.3, np.nan, rng.gamma(2, size=400).round(2)),
            "ward": rng.choice(["Oncology", "Médecine", None], 400),
        }
    )
    died = (X.age / 50 + X.lactate.isna() + X.ward.isna() + rng.normal(size=400) > 2).astype(int)
    with serve(X.assign(died=died), tmp_path) as url:
        endpoint = Endpoint(url, protocol)
        risks = QueryClient(endpoint, budget=400, ledger=tmp_path / "ledger").ask(X)
        gaps = X.lactate.isna() & X.ward.isna()
        alone = endpoint(X[gaps][:1])
        with pytest.raises(EndpointError) as error:
            Endpoint(url, protocol, retries=0)(X.drop(columns="age")[:50])
    expected = pd.read_csv(tmp_path / "risks.csv").to_numpy()
    np.testing.assert_allclose(risks, expected, rtol=1e-12)
    np.testing.assert_allclose(alone[0][1], expected[gaps][0, 0], rtol=1e-12)
    assert endpoint.version == version
    assert "Oncology" not in str(error.value) and (protocol != "mlflow" or "['age']" in str(error.value))
