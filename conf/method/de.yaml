# @package _global_
method: de
