"""Writes one frame in each of pandas' keyed orients, and an MLflow model for each kind of input example."""
import sys

import mlflow
import numpy as np
import pandas as pd

folder = sys.argv[1]
frame = pd.DataFrame({"age": [31, 45, 27], "city": ["Leeds", None, "Hull"], "score": [1.0, 2.5, None]})
indexes = {
    "range": frame.index,
    "shuffled": [7, 2, 5],
    "words": ["x", "y", "z"],
    "times": pd.date_range("2024-03-04", periods=3),
    "pairs": pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
}
for name, index in indexes.items():
    for orient in ["columns", "index"]:
        frame.set_axis(index).to_json(f"{folder}/frame-{name}-{orient}.json", orient=orient)
frame.to_json(f"{folder}/frame-table.json", orient="table", indent=2)


class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return [1]


chat = {"messages": [{"role": "user", "content": "hi"}]}
examples = {
    "frame": frame.dropna(),
    "frame-params": (frame.dropna(), {"k": 3}),
    "unnamed": pd.DataFrame(np.ones((2, 2))),
    "tensor": np.ones((2, 3)),
    "tensor-params": (np.ones((2, 3)), {"k": 3}),
    "tensors": {"a": np.ones((2, 3)), "b": np.ones(2)},
    "dict": {"q": "hi", "n": 2},
    "nested": {"a": {"0": 1}, "b": {"0": 2}},
    "dicts": [{"q": "hi"}, {"q": "ho"}],
    "texts": ["a", "b"],
    "text": "hi",
    "chat": chat,
    "chat-params": (chat, {"temperature": 0.5}),
}
for name, example in examples.items():
    mlflow.pyfunc.save_model(f"{folder}/model-{name}", python_model=Model(), input_example=example, pip_requirements=[])
