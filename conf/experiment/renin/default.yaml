# @package _global_
# The default method, with its curves run on for the long-run check.
defaults:
  - override /model: renin

until: 480
