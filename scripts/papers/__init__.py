"""`make paper`: run a paper's experiments, then judge its claims from their folders."""
