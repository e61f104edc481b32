"""Stands for a SQL warehouse: runs each statement that comes as JSON on stdin, and answers with one line of JSON."""

import json
import sys

from pyspark.sql import SparkSession

# A zone that changes its clocks, so that any dependence on the session's zone shows.
spark = SparkSession.builder.config("spark.sql.session.timeZone", "America/New_York").getOrCreate()
types = {"BIGINT": int, "DOUBLE": float}
for line in sys.stdin:
    request = json.loads(line)
    try:
        bound = {p["name"]: types[p["type"]](p["value"]) for p in request["parameters"] or []}
        frame = spark.sql(request["statement"], args=bound)
        columns = [{"name": f.name, "type_text": f.dataType.simpleString().upper()} for f in frame.schema]
        plain = frame.toDF(*(f"c{i}" for i in range(len(columns))))
        cells = plain.select(*(plain[name].cast("string") for name in plain.columns)).collect() if columns else []
        answer = {"columns": columns, "cells": cells}
    except Exception as error:
        answer = {"error": str(error)[:2000]}
    print("answer", json.dumps(answer), flush=True)
spark.stop()
