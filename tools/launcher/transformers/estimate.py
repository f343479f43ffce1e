"""Answers `vramtrace estimate` by running the job, once it is known that this Python can."""

from answer import Json, Refusal, require, serve


def estimate(request: Json) -> Json:
    job = request["job"]
    require(
        "torch",
        "transformers",
        *(["peft"] if job["lora"] else []),
        *(["bitsandbytes"] if job["optimizer"] == "adam8bit" else []),
    )
    import torch

    if not torch.cuda.is_available():
        raise Refusal(
            f"PyTorch {torch.__version__} cannot use the simulated GPU. Install its wheel for CUDA "
            "12 or 13 (`pip install torch`), which needs no driver here"
        )
    import job_loop

    return job_loop.run(request)


if __name__ == "__main__":
    serve(estimate)
