// Rotation vectors in degrees, composed through quaternions.

const HALF = Math.PI / 360;

function toQuaternion(vector) {
  const angle = Math.hypot(...vector);
  return [Math.cos(angle * HALF), ...vector.map((part) => (part * Math.sin(angle * HALF)) / (angle || 1))];
}

function toVector([real, ...axis]) {
  const sine = Math.hypot(...axis);
  const angle = (Math.atan2(sine, Math.abs(real)) / HALF) * (real < 0 ? -1 : 1);
  return axis.map((part) => (part * angle) / (sine || 1));
}

/** The rotation `first`, followed by `then`. */
export function composed(first, then) {
  const [[a, b, c, d], [e, f, g, h]] = [toQuaternion(then), toQuaternion(first)];
  return toVector([
    a * e - b * f - c * g - d * h,
    a * f + b * e + c * h - d * g,
    a * g - b * h + c * e + d * f,
    a * h + b * g - c * f + d * e,
  ]);
}
