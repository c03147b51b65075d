"""Calls a function through Crossplane's Python SDK: a JSON request on stdin, the JSON response on stdout."""

import argparse
import sys
import timeit
from pathlib import Path

import grpc
from crossplane.function.proto.v1 import run_function_pb2, run_function_pb2_grpc
from google.protobuf import json_format


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--ca", type=Path, help="use TLS, and trust this certificate")
    parser.add_argument("--identity", type=Path, help="a folder with the client's tls.crt and tls.key")
    parser.add_argument("--time", type=int, metavar="N", help="first print the seconds that each of N more calls takes")
    args = parser.parse_args()

    options = [("grpc.enable_http_proxy", 0)]
    if args.ca:
        identity = [(args.identity / name).read_bytes() for name in ("tls.key", "tls.crt")] if args.identity else []
        credentials = grpc.ssl_channel_credentials(args.ca.read_bytes(), *identity)
        channel = grpc.secure_channel(args.address, credentials, options)
    else:
        channel = grpc.insecure_channel(args.address, options)

    request = json_format.Parse(sys.stdin.read(), run_function_pb2.RunFunctionRequest())
    run = run_function_pb2_grpc.FunctionRunnerServiceStub(channel).RunFunction
    try:
        response = run(request, timeout=120)
        if args.time:
            print(timeit.repeat(lambda: run(request, timeout=120), number=1, repeat=args.time))
    except grpc.RpcError as error:
        sys.exit(error.code().name)
    print(json_format.MessageToJson(response))


if __name__ == "__main__":
    main()
