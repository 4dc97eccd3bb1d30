## Where a coordinate outside the image reads. The modes are in the order of PADDING_MODES.

<%def name="declare()">\
enum { PAD_ZEROS, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR, PAD_SYMMETRIC };

/* The cell that coordinate `at` stands for on an axis of `size` cells, or -1 for a zero. */
INLINE index_t padded_cell(const index_t at, const index_t size, const int mode)
{
  if (at >= 0 && at < size) return at;
  if (mode == PAD_ZEROS) return -1;
  if (mode == PAD_REPLICATE || size == 1) return at < 0 ? 0 : size - 1;
#ifdef __x86_64__
  /* A division can take as long as copying a row, and only pads longer than the image need one. */
  const index_t beyond = at < 0 ? -1 - at : at - size, inward = beyond + (mode == PAD_REFLECT);
  if (inward < size) return (at < 0) == (mode == PAD_CIRCULAR) ? size - 1 - inward : inward;
#endif
  if (mode == PAD_CIRCULAR) return at < 0 ? size - 1 - (-1 - at) % size : at % size;
  /* A mirror: each run of `length` cells goes the other way. */
  const index_t edge = mode == PAD_SYMMETRIC, length = size - 1 + edge;
  const index_t distance = at < 0 ? -at - edge : at;
  const index_t run = distance / length, rest = distance - run * length;
  return run & 1 ? size - 1 - rest : rest;
}
</%def>
