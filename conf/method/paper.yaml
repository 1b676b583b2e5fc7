# @package _global_
method: paper
