"""Print the folder to name in `nnUNet_extTrainer`."""

from pathlib import Path

if __name__ == "__main__":
    print(Path(__file__).parent)
