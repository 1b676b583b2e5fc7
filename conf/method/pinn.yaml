# @package _global_
method: pinn
