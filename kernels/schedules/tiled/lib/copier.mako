## A Copier of schedules/tiled/copiers.py, which draws a panel: how operand `x` gets into one.
<%namespace name="cursor" file="/tiled/lib/cursor.mako"/>

<%def name="declare(dtype)">\
enum { CHUNK = 16 / sizeof(${dtype.stored}) };

/* Where a chunk of a line lies in a panel. Lines that are a multiple of 8 apart are ordered alike. */
INLINE unsigned swizzled(const unsigned line, const unsigned chunk)
{
  return 4 * line + (chunk ^ ((line & 2) | (line >> 2 & 1)));
}

/* The i-th chunk that an item copies to a panel. */
INLINE unsigned copied_chunk(const unsigned item, const int i)
{
  return swizzled(item / 4, item % 4) + i * ITEMS;
}
</%def>

## `places` holds the place of each row of the tile.
<%def name="start(x, copier, places)">\
% if copier.along_rows:
  const int ${x}_row = item / (4 * DEPTH) * DEPTH + item % 4 * CHUNK, ${x}_term = item / 4 % DEPTH;
% else:
  const int ${x}_row = item / 4, ${x}_term = item % 4 * CHUNK;
% endif
  Place ${x}_rows[${copier.chunks}];
  UNROLL for (int i = 0; i < ${copier.chunks}; i++) ${x}_rows[i] = ${places}[${x}_row + i * (ITEMS / 4)];
  index_t ${x}_left = MIN(grid.run, ${x}_map.columns.total - begin) - ${x}_term;
${cursor.start(x, copier.digits)}\
</%def>

## Starts the copies of the next step. Terms past the end are zero in both operands, so they carry no NaN.
<%def name="copy(x, copier, panel)">\
% if copier.checks:
    /* No code has all its bits set, so one test finds both the padding and the end. */
    const index_t ${x}_needed = ${x}_left > 0 ? bounds.guards : -1;
% endif
    UNROLL for (int i = 0; i < ${copier.chunks}; i++) {
      const Place place = moved(${x}_rows[i], ${x}_cursor);
% if copier.checks:
      const bool wanted = !(~(place.code & (bounds.mirror - place.code)) & ${x}_needed);
% else:
      const bool wanted = ${x}_left > 0;
% endif
      GA_CP_ASYNC${"_CACHED" * copier.overlaps}(${panel} + copied_chunk(item, i), ${x} + place.offset, wanted);
    }
    ${x}_left -= DEPTH;
${cursor.advance(x, copier.digits)}\
</%def>
