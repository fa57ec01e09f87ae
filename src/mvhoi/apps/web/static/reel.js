// Pictures by frame number, kept in the browser so that scrubbing need not wait for the server.

const KEPT = 900;

export class Reel {
  #pictures = new Map();
  #coming = new Map();

  constructor(load) {
    this.load = load;
  }

  has(frame) {
    return this.#pictures.has(frame);
  }

  async get(frame) {
    if (this.has(frame)) return this.#pictures.get(frame);
    if (!this.#coming.has(frame)) this.#coming.set(frame, this.load(frame));
    const picture = await this.#coming.get(frame).finally(() => this.#coming.delete(frame));
    if (this.#pictures.size >= KEPT) this.#pictures.delete(this.#spare());
    this.#pictures.set(frame, picture);
    return picture;
  }

  nearest(frame) {
    const closer = (best, other) => (Math.abs(other - frame) < Math.abs(best - frame) ? other : best);
    return this.#pictures.get([...this.#pictures.keys()].reduce(closer, Infinity));
  }

  /** One whose neighbour can stand in for it, so that those spread through a long video stay. */
  #spare() {
    const frames = [...this.#pictures.keys()];
    return frames.find((frame) => this.has(frame + 1)) ?? frames[0];
  }
}
