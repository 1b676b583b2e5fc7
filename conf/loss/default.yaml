# The weights of the model's own paper, or else 1 for every term.
{}
