"""All that `hybridlog run` knows of any framework."""

# Each of these gives its logger a console handler as it is imported. While the console is ours,
# that handler is passed over: ours keeps quiet ranks quiet and a progress bar whole. Any other
# library's lines reach the files too, but stay on its own console.
LOGGERS_WITH_A_CONSOLE = {
    "Hugging Face": ("transformers", "datasets", "diffusers", "huggingface_hub"),
    "Lightning": (
        "lightning",
        "lightning.fabric",
        "lightning.pytorch",
        "lightning_fabric",
        "pytorch_lightning",
    ),
}

# A line that one of these prints gets the file and line of the code that called it.
PRINTING_PACKAGES = ("click", "colorama", "loguru", "rich", "termcolor", "tqdm")
