import httpx
from prefect.client.base import PrefectHttpxSyncClient

from flows.clients import hurry


def test_a_busy_database_is_asked_again_soon_and_an_outage_is_waited_out(monkeypatch):
    pauses, statuses = [], iter([503] * 4 + [200])
    monkeypatch.setattr("prefect.client.base.time.sleep", pauses.append)
    transport = httpx.MockTransport(lambda _: httpx.Response(next(statuses)))
    with PrefectHttpxSyncClient(transport=transport, event_hooks={"response": [hurry]}) as client:
        assert client.get("http://127.0.0.1/api/health").status_code == 200
    assert sum(pauses[:3]) < 4 < pauses[3]
