"""A WSGI model that sleeps for a lognormal time, so that two cores can run a hundred workers."""

import math
import os
import random
import time

MEAN = float(os.environ["MODEL_MEAN_SECONDS"])
SIGMA = float(os.environ["MODEL_SIGMA"])
ANSWER = b'{"predictions": [0.5]}'


def app(environ, start_response):
    environ["wsgi.input"].read()
    time.sleep(MEAN * random.lognormvariate(0, SIGMA) / math.exp(SIGMA**2 / 2))
    start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(ANSWER)))])
    return [ANSWER]


print("model loaded", flush=True)
