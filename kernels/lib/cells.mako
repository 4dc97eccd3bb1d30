## Taking a flat index apart.

<%def name="declare()">\
/* Returns *index modulo `length` and leaves the quotient. No `%`: Oclgrind fails on the pair. */
INLINE index_t take(index_t *index, const index_t length)
{
  const index_t quotient = *index / length, rest = *index - quotient * length;
  *index = quotient;
  return rest;
}
</%def>

## Declares n, c and at[3] for cell `index` of `extent` cells, in the order of `tensor`'s memory,
## so that neighbouring items touch neighbouring addresses.
<%def name="split(index, tensor, extent)">\
index_t rest = ${index}, n = 0, c = 0, at[3];
  const bool batch_inside = ${tensor}.batch_pitch == 1;
  const bool channels_inside = !batch_inside && ${tensor}.channel_pitch == 1;
  if (batch_inside) n = take(&rest, ${tensor}.batch);
  if (channels_inside) c = take(&rest, ${tensor}.channels);
% for axis in (2, 1, 0):
  at[${axis}] = take(&rest, ${extent(axis)});
% endfor
  if (!channels_inside) c = take(&rest, ${tensor}.channels);
  if (!batch_inside) n = rest;\
</%def>

<%def name="image(tensor, n, c)">${n} * ${tensor}.batch_pitch + (${c}) * ${tensor}.channel_pitch</%def>
