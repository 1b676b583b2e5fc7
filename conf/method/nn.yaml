# @package _global_
method: nn
