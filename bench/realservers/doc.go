// Package realservers is a benchmark that holds loadtest's sizes to real servers on loopback: nginx before gunicorn
// replicas, and MLflow's scoring server. It needs nginx, gunicorn, python and mlflow on PATH, and a quiet machine.
//
//	go test -tags interop ./bench/realservers -real-servers -v -timeout 1h
package realservers
