"""The share of words that Whisper still gets right in the views of `speech-v3`.

It counts only those that Whisper gets in the clean clip. DATA holds fsdd/ and speech-commands/,
of whose development half every second clip is used. The sentences need `pip install piper-tts`.
"""

import argparse
import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor
from torchaudio.functional import resample
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from benchmarks import RESULTS
from sdg_transforms import SLNPAugment
from sdg_transforms._core.messages import import_extra
from sdg_transforms.bench.experiment import load_experiments
from sdg_transforms.bench.settings import BenchSettings

WHISPER = "openai/whisper-base"
VOICES = ["en_US/ljspeech/medium", "en_GB/cori/high", "en_US/john/medium"]
SENTENCES = [
    "the ferry leaves the harbour shortly before dawn and returns with the evening tide",
    "please put the clean towels on the shelf behind the kitchen door",
    "she thought that the long walk through the hills would clear her head",
]
#: A clip, its rate, what is said, and how many views to make.
Utterance = tuple[Tensor, int, str, int]


def sentences() -> Iterator[Utterance]:
    for voice in VOICES:
        path = f"en/{voice}/{voice.replace('/', '-')}.onnx"
        files = [hf_hub_download("rhasspy/piper-voices", x) for x in (path, f"{path}.json")]
        speaker = import_extra("piper", "dev").PiperVoice.load(*files)
        for sentence in SENTENCES:
            (spoken,) = speaker.synthesize(sentence)
            yield torch.tensor(spoken.audio_float_array), spoken.sample_rate, sentence, 5


def digits(data: Path) -> Iterator[Utterance]:
    settings = BenchSettings.over_suite("real-speech", None, None, {"half": "development"})
    (experiment,) = load_experiments(data, settings)
    target = experiment.target_tensors["speech-commands"]
    clips, labels = target.batch(torch.arange(0, len(target), 2), torch.device("cpu"))
    for clip, label in zip(clips, labels.tolist(), strict=True):
        yield clip.flatten(), 8000, str(label), 1


class Listener:
    """Transcribe clips with Whisper."""

    def __init__(self) -> None:
        self.processor: Any = WhisperProcessor.from_pretrained(WHISPER)
        self.model: Any = WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def words(self, text: str) -> list[str]:
        plain = self.processor.tokenizer.normalize(text)
        return re.findall(r"\w+", re.sub(r"\bone\b", "1", plain))

    def right(self, clip: Tensor, rate: int, said: str) -> set[int]:
        """Return the positions of the words of `said` that the transcript has."""
        waveform = resample(clip, rate, 16000).numpy()
        features = self.processor(waveform, sampling_rate=16000, return_tensors="pt").input_features
        tokens = self.model.generate(features, language="en", max_new_tokens=4 + len(said) // 3)
        heard = self.words(self.processor.decode(tokens[0], skip_special_tokens=True))
        blocks = SequenceMatcher(None, self.words(said), heard).get_matching_blocks()
        return {block.a + n for block in blocks for n in range(block.size)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    sets = {"sentences in synthetic voices, of two women and a man": sentences()}
    sets["single digits of Speech Commands"] = digits(parser.parse_args().data)
    listener, record = Listener(), {}
    torch.manual_seed(0)
    for name, utterances in sets.items():
        kept = counted = 0
        for clip, rate, said, count in utterances:
            voice = SLNPAugment.from_pretrained("speech-v3", p=1, sample_rate=rate)
            clean = listener.right(clip, rate, said)
            for view in voice.views(clip, count) if clean else ():
                kept += len(clean & listener.right(view, rate, said))
                counted += len(clean)
        record[name] = {"kept": kept, "words": counted}
        print(name, record[name])
    (RESULTS / "words_kept.json").write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
