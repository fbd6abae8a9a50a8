"""Short ways to look at a Trace that was read from an ETL."""


def rows(table, *columns):
    found = table.select(*columns).collect()
    return found.to_series().to_list() if found.width == 1 else found.rows()


def problems(trace):
    """Counts by code, without those of symbols, which no built trace has."""
    found = trace.problems.select("code", "count").group_by("code").sum().collect()
    return {code: count for code, count in found.rows() if code not in ("missing_symbols", "unmapped_samples")}


def fields(trace, name):
    return trace.payload(name).select("fields").collect().to_series().to_list()


def stacks_of(trace, table, column="address"):
    """For each row of the table: its frames, leaf first, or None."""
    frames = dict(trace.stacks.sort("depth").group_by("stack_id").agg(column).collect().rows())
    return [frames.get(stack_id) for stack_id in rows(table, "stack_id")]
