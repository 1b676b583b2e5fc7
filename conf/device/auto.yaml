# @package _global_
device: auto
