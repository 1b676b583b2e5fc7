# @package _global_
method: nls
