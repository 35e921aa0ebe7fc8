"""The server's look-ups must not read every task run that it has ever recorded."""

import sqlalchemy as sa

from flows.server.growth import indexable


def test_a_look_up_by_several_columns_uses_their_index():
    columns = [sa.Column(name, sa.String) for name in ("id", "flow_run_id", "task_key")]
    table = sa.Table(
        "task_run", sa.MetaData(), *columns, sa.Index("own", "id"), sa.Index("both", *columns[1:])
    )
    wanted = table.c.id.in_(["1"]) | sa.tuple_(*columns[1:]).in_([("f", "it's (b)"), ("g", "a")])
    engine, sent = sa.create_engine("sqlite://"), []
    sa.event.listen(engine, "before_cursor_execute", lambda *arguments: sent.append(arguments[2:4]))
    with engine.connect() as database:
        table.create(database)
        database.execute(table.insert().values([("1", "f", "a"), ("2", "f", "it's (b)"), ("3", "g", "b")]))
        found = database.execute(sa.select(table.c.id).where(wanted)).all()
        statement, parameters = indexable(sent[-1][0]), sent[-1][1]
        plan = str(database.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters).all())
        assert sorted(database.exec_driver_sql(statement, parameters)) == sorted(found) == [("1",), ("2",)]
    engine.dispose()
    assert "INDEX both" in plan
    assert "SCAN task_run" not in plan
