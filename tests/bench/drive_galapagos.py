"""Times Galapagos' ContainerEvaluator on new bytes, a second apart. Runs in its own environment."""

import importlib
import json
import subprocess
import sys
import tempfile
import time

galapagos = importlib.import_module("galapagos")
folder, image, times = sys.argv[1:]
task = galapagos.load_task(path=folder, download_external=False).set_eval_mode("docker")
results = []
with tempfile.NamedTemporaryFile("w") as dockerfile, task.evaluator as evaluator:
    print("FROM", image, file=dockerfile, flush=True)
    evaluator.dockerfile = dockerfile.name
    # This starts its container, as the seed's scoring does ours.
    evaluator.evaluate(task.initial_genome())
    for number in range(int(times)):
        genome = task.initial_genome()
        genome.content += f"\n# {number}\n"
        time.sleep(1)
        began = time.monotonic()
        result = evaluator.evaluate(genome)
        seconds = time.monotonic() - began
        score = result.metrics["combined_score"]
        results.append({"seconds": seconds, "valid": result.valid, "combined_score": score})
subprocess.run(["docker", "rmi", "--no-prune", evaluator._image_tag], capture_output=True)
print(json.dumps(results))
