physics: 0
