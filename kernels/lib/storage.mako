## Reading and writing stored values. Half is storage only: it is read and written as float.

<%def name="load(dtype, pointer, index)">\
% if dtype == "float16":
vload_half(${index}, ${pointer})\
% else:
(${pointer})[${index}]\
% endif
</%def>

<%def name="store(dtype, pointer, index, value)">\
% if dtype == "float16":
vstore_half(${value}, ${index}, ${pointer})\
% else:
(${pointer})[${index}] = ${value}\
% endif
</%def>

## The type in which sums of `dtype` are made.
<%def name="declare_real(dtype)">\
typedef ${"ga_double" if dtype == "float64" else "ga_float"} real;
</%def>
