// The ride's clips and records. A record index counts from 0 through all clips.
"use strict";

const MAX_CACHED_CHUNKS = 8;
/** The next chunk is loaded this many records before it is needed. */
const PREFETCH_RECORDS = 30;
const TIME_TOLERANCE_S = 0.002;

/** Returns the last index whose key is at most `value`, or 0. */
function findFloorIndex(items, value, getKey = (item) => item) {
  let low = 0;
  let high = items.length - 1;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (getKey(items[middle]) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Returns text such as 2:05.4 or 1:02:05.4. */
function formatTime(seconds, decimals = 0) {
  const scale = 10 ** decimals;
  const truncated = Math.floor(seconds * scale + 1e-6) / scale;
  const hours = Math.floor(truncated / 3600);
  const minutes = String(Math.floor(truncated / 60) % 60);
  const remainder = (truncated % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${minutes.padStart(2, "0")}:${remainder}` : `${minutes}:${remainder}`;
}

/** The same as hash_legacy_name in migration.py. */
function hashLegacyName(name) {
  return [...name].reduce((value, character) => (value * 31 + character.codePointAt(0)) % 2 ** 32, 0);
}

class Ride {
  constructor(summary) {
    Object.assign(this, summary);
    this.recordCount = this.uncertainties.length;
    this.clipsByName = Map.groupBy(this.clips, (clip) => clip.name);
    this.clipsByLegacyHash = Map.groupBy(this.clips, (clip) => clip.legacyNameHash);
    this.hasMultipleSources = this.clipsByName.size > 1;
  }

  /** Returns the clip, frame number and time (null for a still) of a record index. */
  getFrame(index) {
    const clip = this.clips[findFloorIndex(this.clips, index, (item) => item.firstIndex)];
    const offset = index - clip.firstIndex;
    return { clip, frame: clip.frames[offset], time: clip.times ? clip.times[offset] : null };
  }

  /** Returns the clips of a source, by its name now or in version 0.5.0; undefined for an unknown name. */
  findClips(name) {
    return this.clipsByName.get(name) ?? this.clipsByLegacyHash.get(hashLegacyName(name));
  }

  /** Returns the record index of `frame` in one source's `clips`, or of the last frame before it with a record. */
  findIndex(clips, frame) {
    const clip = clips.findLast((item) => item.frames[0] <= frame) ?? clips[0];
    return clip.firstIndex + findFloorIndex(clip.frames, frame);
  }

  /** Returns the source's name, or "" where the page's title already gives it. */
  formatSource(index) {
    const { clip, frame, time } = this.getFrame(index);
    if (time === null) return frame ? `${clip.name}, page ${frame + 1}` : clip.name;
    return this.hasMultipleSources ? clip.name : "";
  }

  formatFrame(index) {
    const { time } = this.getFrame(index);
    return [time !== null && formatTime(time, 1), this.formatSource(index)].filter(Boolean).join(" ");
  }
}

/** Loads the records in chunks, and caches the most recently loaded ones. */
class RecordCache {
  #chunks = new Map();
  #pending = new Set();

  /** `onChange` is called when a chunk has loaded or has failed to load. */
  constructor(ride, onChange) {
    this.ride = ride;
    window.receiveRecords = (chunkIndex, records) => {
      this.#chunks.set(chunkIndex, records);
      if (this.#chunks.size > MAX_CACHED_CHUNKS) this.#chunks.delete(this.#chunks.keys().next().value);
      onChange();
    };
  }

  /** Returns undefined while the record loads, and null if its file is missing. */
  getRecord(index) {
    const { chunkSize, recordCount } = this.ride;
    const chunkIndex = Math.floor(index / chunkSize);
    this.#loadChunk(chunkIndex);
    if (index + PREFETCH_RECORDS < recordCount) this.#loadChunk(Math.floor((index + PREFETCH_RECORDS) / chunkSize));
    const chunk = this.#chunks.get(chunkIndex);
    return chunk && (chunk[index % chunkSize] ?? null);
  }

  #loadChunk(chunkIndex) {
    if (this.#chunks.has(chunkIndex) || this.#pending.has(chunkIndex)) return;
    this.#pending.add(chunkIndex);
    const script = createElement("script", { src: `review-files/records/${chunkIndex}.js` });
    script.onload = script.onerror = () => {
      script.remove();
      this.#pending.delete(chunkIndex);
      if (!this.#chunks.has(chunkIndex)) receiveRecords(chunkIndex, []);
    };
    document.head.append(script);
  }
}
