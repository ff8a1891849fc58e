// Seeks and plays through the clips. The displayed record follows the frame that the browser presents, never the
// requested one. Frames are not copied to a canvas: without a GPU, Chromium would retain each copy.
"use strict";

const STILL_DURATION_MS = 600;
const FRAME_CALLBACK_TIMEOUT_MS = 500;
const MAX_HOLD_S = 0.5;

class Player {
  /** The record index that was last requested, or that playback has reached. */
  index = 0;
  /** The index of the record to draw; null while a video loads, and over MAX_HOLD_S after the last record. */
  displayedIndex = null;
  /** Whether that record belongs to an earlier frame, as in footage of which only some frames have records. */
  isHeld = false;
  errorMessage = "";
  isPlaying = false;
  #clip = null;
  #speed = 1;
  #timer = 0;
  #frameTimer = 0;
  #isSeekPending = false;
  #failedClips = new Set();

  /** `container` is the element that holds the video or the still. */
  constructor(ride, container, onChange) {
    const video = container.querySelector("video");
    this.ride = ride;
    this.container = container;
    this.video = video;
    this.onChange = onChange;
    const onVideoFrame = (_, { mediaTime }) => {
      video.requestVideoFrameCallback(onVideoFrame);
      clearTimeout(this.#frameTimer);
      this.#handleVideoFrame(mediaTime);
    };
    video.requestVideoFrameCallback(onVideoFrame);
    video.onloadedmetadata = () => this.#seekVideo();
    video.onseeked = () => (this.#isSeekPending ? this.#seekVideo() : this.#startFrameTimer());
    video.onended = () => this.isPlaying && this.#advanceTo(this.#clip.firstIndex + this.#clip.frames.length);
  }

  set speed(speed) {
    this.#speed = speed;
    this.video.defaultPlaybackRate = this.video.playbackRate = speed;
  }

  seekTo(index) {
    clearTimeout(this.#timer);
    this.index = clamp(index, 0, this.ride.recordCount - 1);
    const { clip } = this.ride.getFrame(this.index);
    const isNewClip = clip !== this.#clip;
    const url = `review-files/footage/${clip.file}`;
    this.#clip = clip;
    if (!this.#isVideo) this.video.pause();
    if (!clip.file) {
      this.#displayStill(null, `${clip.name} was missing, or did not match its records, when this page was made.`);
    } else if (this.#failedClips.has(clip)) {
      this.#displayStill(null, `${url} is missing, or this browser cannot show it. Was the whole directory copied?`);
    } else if (!clip.times) {
      this.#loadStill(clip, url);
    } else if (isNewClip) {
      this.video.onerror = () => this.#handleLoadError(clip);
      this.video.src = url;
      this.container.replaceChildren(this.video);
      this.#displayRecord(null);
    } else if (this.video.readyState) {
      this.#seekVideo();
    }
    this.onChange();
  }

  play() {
    this.isPlaying = true;
    this.seekTo(this.index === this.ride.recordCount - 1 ? 0 : this.index);
  }

  /** Also seeks, since the video may have played beyond the last record. */
  pauseAt(index = this.index) {
    this.isPlaying = false;
    this.video.pause();
    this.seekTo(index);
  }

  get #isVideo() {
    return Boolean(this.#clip.times && this.#clip.file) && !this.#failedClips.has(this.#clip);
  }

  #seekVideo() {
    // A new seek would abort the current one, so no frame would be presented while the user drags.
    this.#isSeekPending = this.video.seeking;
    if (this.#isSeekPending || !this.#isVideo) return;
    // The frame's exact start time may round to the previous frame.
    this.video.currentTime = this.ride.getFrame(this.index).time - this.#clip.startTime + TIME_TOLERANCE_S;
    // A pause before playback has started rejects the promise, which is harmless.
    if (this.isPlaying) this.video.play().catch(() => {});
  }

  /** A browser may skip the frame callback of a seek that overlaps the first presentation. The seek has ended, though. */
  #startFrameTimer() {
    clearTimeout(this.#frameTimer);
    this.#frameTimer = setTimeout(() => {
      const { paused, seeking, currentTime } = this.video;
      if (paused && !seeking) this.#handleVideoFrame(currentTime - TIME_TOLERANCE_S);
    }, FRAME_CALLBACK_TIMEOUT_MS);
  }

  #handleVideoFrame(mediaTime) {
    const { video } = this;
    if (!this.#isVideo || !video.videoWidth) return;
    const { times, frames, firstIndex, startTime } = this.#clip;
    const time = mediaTime + startTime;
    const offset = findFloorIndex(times, time + TIME_TOLERANCE_S);
    const age = time - times[offset];
    const isConsecutive = frames[offset + 1] === frames[offset] + 1;
    const hasRecord = age >= -TIME_TOLERANCE_S && (age <= 2 * TIME_TOLERANCE_S || isConsecutive);
    const isAdvancing = this.isPlaying && !video.seeking && !this.#isSeekPending;
    if (isAdvancing) this.index = Math.max(this.index, firstIndex + offset);
    this.#displayRecord(hasRecord || age <= MAX_HOLD_S ? firstIndex + offset : null, { isHeld: !hasRecord });
    if (isAdvancing && offset === times.length - 1) this.#advanceTo(firstIndex + times.length);
  }

  #loadStill(clip, url) {
    const image = createElement("img", { alt: "" });
    image.onload = () => clip === this.#clip && this.#displayStill(image);
    image.onerror = () => this.#handleLoadError(clip);
    image.src = url;
  }

  #handleLoadError(clip) {
    this.#failedClips.add(clip);
    if (clip === this.#clip) this.seekTo(this.index);
  }

  /** Without a video, a timer advances playback. `image` is null for footage that cannot be shown. */
  #displayStill(image, errorMessage = "") {
    this.container.replaceChildren(image ?? "");
    this.#displayRecord(this.index, { errorMessage });
    const { times, firstIndex } = this.#clip;
    const offset = this.index - firstIndex;
    const durationMs = 1000 * (times?.[offset + 1] - times?.[offset]) || STILL_DURATION_MS;
    clearTimeout(this.#timer);
    if (this.isPlaying) this.#timer = setTimeout(() => this.#advanceTo(this.index + 1), durationMs / this.#speed);
  }

  #advanceTo(index) {
    if (index < this.ride.recordCount) this.seekTo(index);
    else this.pauseAt(index);
  }

  #displayRecord(index, { isHeld = false, errorMessage = "" } = {}) {
    this.displayedIndex = index;
    this.isHeld = isHeld;
    this.errorMessage = errorMessage;
    this.onChange();
  }
}
