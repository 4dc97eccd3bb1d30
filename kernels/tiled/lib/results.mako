## The device's half of a Result: c = relu(alpha * sum + beta * c + bias).
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="epilogue" file="/lib/epilogue.mako"/>

<%def name="bias_of(types, index)">(finish.bias ? ${storage.load(types.dtype, "bias", index)} : 0)</%def>

<%def name="store(types, offset, total, shift)">\
{
  real result = alpha * ${total} + ${shift};
  if (beta != 0) result += beta * ${storage.load(types.target_dtype, "c", offset)};
  if (finish.relu) result = ${epilogue.relu("result")};
  ${storage.store(types.target_dtype, "c", offset, "result")};
}\
</%def>

## The same for a `real4` at an offset that is a multiple of four.
<%def name="store4(types, offset, total, shift)">\
{
  real4 result = alpha * ${total} + ${shift};
% if types.target_dtype == "float16":
  if (beta != 0) result += beta * vload_half4(0, c + ${offset});
  if (finish.relu) result = ${epilogue.relu("result", "real4")};
  vstorea_half4(result, 0, c + ${offset});
% elif types.target_dtype == "float32":
  GLOBAL_MEM real4 *at = (GLOBAL_MEM real4 *)(c + ${offset});
  if (beta != 0) result += beta * *at;
  if (finish.relu) result = ${epilogue.relu("result", "real4")};
  *at = result;
% else:
  /* Operands are aligned to 16 bytes, no more. */
  GLOBAL_MEM double2 *at = (GLOBAL_MEM double2 *)(c + ${offset});
  if (beta != 0) result += beta * (real4)(at[0], at[1]);
  if (finish.relu) result = ${epilogue.relu("result", "real4")};
  at[0] = result.lo;
  at[1] = result.hi;
% endif
}\
</%def>
