synthetic: 0
