"""From a table as it was saved to one with a row for each time and subject, and only rows of data."""

from pinnbio.data.across import first_block, stack_levels, stack_times, with_named_labels
from pinnbio.data.header import time_in_header
from pinnbio.data.layout import Layout
from pinnbio.data.numbers import flagged, is_starred
from pinnbio.data.rows import Roles, check_rows_remain, without_comments, without_summaries
from pinnbio.data.table import Table
from pinnbio.model.spec import ModelSpec


def arranged(table: Table, spec: ModelSpec, layout: Layout) -> Table:
    """Return the table without comments and summaries, and stacked if its wells or times run across it."""
    corner = next(filter(None, table.headers), "")
    if layout.across == "time":
        table = with_named_labels(table, layout)
    roles = _roles(table, spec, layout)
    if layout.across:
        table = first_block(table, roles.time)
    table = without_summaries(without_comments(table, roles), roles)
    if roles.time is not None:
        starred = flagged(table.cells[roles.time], is_starred)
        table = table.without(table.cells.index[starred], "row with a starred time")
    check_rows_remain(table)
    if layout.across == "time":
        return stack_times(table, layout, spec, _claimed(table, spec, layout), corner)
    if layout.across:
        return stack_levels(table, layout, spec, {layout.time_column(table, spec), *_claimed(table, spec, layout)})
    return table


def _claimed(table: Table, spec: ModelSpec, layout: Layout) -> set[int]:
    """Return the columns that the model or the settings name, apart from the time and the observables."""
    own = map(layout.header, [*spec.experiment_columns, *spec.inputs, "variable"])
    return table.columns_headed([*own, *spec.noise_columns, *layout.each, *layout.replicates, *layout.select])


def _roles(table: Table, spec: ModelSpec, layout: Layout) -> Roles:
    time = None if layout.across == "time" else layout.time_column(table, spec)
    variable = layout.find(table, "variable") if layout.is_long(table) else None
    if layout.across == "time":
        values = {column for column, header in enumerate(table.headers) if time_in_header(header)}
    elif layout.across:
        named = {column for column, header in enumerate(table.headers) if header and column != time}
        values = named - _claimed(table, spec, layout)
    else:
        values = table.columns_headed(map(layout.header, [*spec.observables, "value", "dv"]))
    chosen = [label for labels in (*layout.select.values(), *spec.levels.values()) for label in labels]
    return Roles(
        time=time,
        variable=variable,
        subjects=table.columns_headed([*layout.each, *layout.replicates]),
        conditions=table.columns_headed(map(layout.header, spec.experiment_columns)),
        values=values,
        chosen=chosen,
    )
