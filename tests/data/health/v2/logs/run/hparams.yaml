depth: 4
