"""Exports the networks of `report/networks.py` to the archives in this folder.

    PYTHONPATH=gpu-report python gpu-report/models/export_networks.py [NAME...]

It needs the packages of `ci/requirements-models.txt`. An archive has no weights, so it is small:

    program.pte    the program, whose weights are external
    header.ptd     the start of the file of weights, up to the first of them
    facts.json     that file's size, each weight's offset and shape, and the output in float64
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import torch
from executorch import exir
from report.networks import NETWORKS, build
from report.weights import image


def export(name: str) -> None:
    network, side = build(name), NETWORKS[name][1]
    pixels = torch.from_numpy(image((1, 3, side, side)))
    edge = exir.to_edge(torch.export.export(network, (pixels,)))
    lowered = edge.to_executorch(exir.ExecutorchBackendConfig(external_constants=True))
    with tempfile.TemporaryDirectory() as folder:
        lowered.write_tensor_data_to_file(folder)
        data = next(Path(folder).glob("*.ptd")).read_bytes()

    # No two weights are the same noise, so each is found by its bytes.
    weights = {
        key: (data.index(tensor.numpy().tobytes()), list(tensor.shape))
        for key, tensor in network.state_dict().items()
    }
    output = network.double()(pixels.double()).tolist()
    members = {
        "program.pte": lowered.buffer,
        "header.ptd": data[: min(offset for offset, _ in weights.values())],
        "facts.json": json.dumps({"bytes": len(data), "weights": weights, "output": output}),
    }
    with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip"), "w") as archive:
        for member, content in members.items():
            # A bare `ZipInfo` has a fixed date, so the same export gives the same archive.
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or NETWORKS:
        export(chosen)
