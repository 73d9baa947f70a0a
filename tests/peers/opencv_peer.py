#!/usr/bin/env python3
"""Loads UCF101 clips with OpenCV: the baseline for the video loader. video_ratio.py runs it.

    opencv_peer.py CLIPS.json --threads 1

The file lists each clip's video, and the random bits that choose its start and crop. A clip is
sought, read, resized and cropped, and stays in OpenCV's own order of axes and colours. Prints one
JSON line.
"""

import argparse
import json
import time
from pathlib import Path

import cv2
import numpy as np

FRAMES, SIDE, WIDTH, HEIGHT = 16, 112, 160, 120


def load(path: str, start_bits: int, left: int, top: int, threads: int) -> "np.ndarray":
    video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    starts = max(1, int(video.get(cv2.CAP_PROP_FRAME_COUNT)) - FRAMES + 1)
    if start := start_bits % starts:
        video.set(cv2.CAP_PROP_POS_FRAMES, start)
    clip = np.empty((FRAMES, SIDE, SIDE, 3), np.uint8)
    for place in range(FRAMES):
        found, frame = video.read()
        if found:
            clip[place] = cv2.resize(frame, (WIDTH, HEIGHT))[top : top + SIDE, left : left + SIDE]
        elif place > 0:
            clip[place] = clip[place - 1]
        else:
            raise SystemExit(f"OpenCV cannot read frame {start} of {path}")
    video.release()
    return clip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--threads", type=int, default=1, help="0 is OpenCV's own choice")
    parser.add_argument("--warmup", type=int, default=0, help="clips that are not timed")
    args = parser.parse_args()

    cv2.setNumThreads(args.threads or -1)
    clips = json.loads(args.clips.read_text())
    ends = [time.perf_counter()]
    for path, start_bits, left, top in clips:
        load(path, start_bits, left, top, args.threads)
        ends.append(time.perf_counter())
    rate = (len(clips) - args.warmup) / (ends[-1] - ends[args.warmup])
    print(json.dumps({"peer": f"OpenCV {cv2.__version__}", "clips_per_second": rate}))


if __name__ == "__main__":
    main()
