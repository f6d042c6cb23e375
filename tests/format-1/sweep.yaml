tasks: [number]
agents:
  - {name: slow, command: "[ -e began ] || { touch began; sleep 3; }; echo 5 > solution.txt"}
  - {name: quick, command: "echo 3 > solution.txt"}
repeats: 2
