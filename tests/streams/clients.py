"""The applications that listen, as judges."""

import numpy as np
import soundfile
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures


def smoothed_scores(manifest, clip):
    """pymicro-wakeword's for each frame, with a second of silence before the clip and half a second after."""
    sound = np.pad(soundfile.read(clip, dtype="int16")[0], (16000, 8000))
    model, features = MicroWakeWord.from_config(manifest), MicroWakeWordFeatures().process_streaming(sound.tobytes())
    return np.array([model.process_streaming_prob(frame) for frame in features]), model.probability_cutoff


def share_triggered(manifest, *folders):
    heard = (smoothed_scores(manifest, clip) for folder in folders for clip in folder.iterdir())
    return np.mean([scores.max() > cutoff for scores, cutoff in heard])
