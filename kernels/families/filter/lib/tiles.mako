## What the kernels that march through a tile share. A plane's rows span all its axes but the last.

<%def name="declare(p, tiling)">\
enum { AXES = ${p.ndim}, ROW = AXES - 1 };

/* Where a tile's results start, and how many of them lie inside the image. */
INLINE void locate(index_t tile, const Image *image, const ${tiling} *tiling, index_t *origin, index_t *extent)
{
  for (int axis = ROW; axis >= 0; axis--) {
    origin[axis] = take(&tile, tiling->axes[axis].tiles) * tiling->axes[axis].length;
    extent[axis] = MIN(tiling->axes[axis].length, image->axes[axis].out - origin[axis]);
  }
}

/* Where a plane's row is read in the source, and written in the target; -1 for nowhere. */
INLINE void locate_row(index_t row, const Image *image, const ${tiling} *tiling, const index_t *origin,
    const index_t *extent, index_t *read, index_t *written)
{
  index_t from = 0, to = origin[ROW] * image->axes[ROW].target_pitch;
  bool is_read = true, is_written = true;
  for (int axis = ROW - 1; axis > 0; axis--) {
    const ImageAxis *own = &image->axes[axis];
    const index_t at = take(&row, tiling->axes[axis].length + own->taps - 1);
    const index_t cell = padded_cell(origin[axis] + at - own->low, own->size, own->mode);
    from += cell * own->source_pitch;
    to += (origin[axis] + MIN(at, extent[axis] - 1)) * own->target_pitch;
    is_read &= cell >= 0;
    is_written &= at < extent[axis];
  }
  *read = is_read ? from : -1;
  *written = is_written ? to : -1;
}

/* Where element `column` of a staged row is read in the source's row; -1 for nowhere. */
INLINE index_t locate_column(index_t column, const Image *image, const index_t *origin)
{
  const ImageAxis *own = &image->axes[ROW];
  const index_t within = take(&column, image->inner);
  const index_t cell = padded_cell(origin[ROW] + column - own->low, own->size, own->mode);
  return cell < 0 ? -1 : cell * own->source_pitch + within;
}

/* The ring's turn when it has moved on by one slot. */
INLINE index_t next_turn(const index_t turn, const ${tiling} *tiling)
{
  return turn + tiling->slot < tiling->end - tiling->ring ? turn + tiling->slot : 0;
}

/* Where an offset lies once the ring has turned so far. Planes before the ring stay put. */
INLINE index_t turned(const index_t offset, const index_t turn, const index_t ring, const index_t end)
{
  const index_t moved = offset < ring ? offset : offset + turn;
  return moved >= end ? moved - (end - ring) : moved;
}
</%def>
