from pinnbio import Settings, fit, load_problem


def fitted(model, table, columns=None, **settings):
    """A small `pinn` ensemble with no baseline to lean on."""
    return fit(load_problem(model, table, columns), Settings(**{"baselines": [], "seeds": 4, **settings}))


def estimates(result):
    return dict(result.parameters[["parameter", "estimate"]].to_numpy())


def row(result, parameter):
    return result.parameters.set_index("parameter").loc[parameter]
