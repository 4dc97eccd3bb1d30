## An item's counter of terms in operand `x`. It keeps the term's digits, and adds with carry.

## Declares the place <x>_cursor of term `begin + <x>_term`.
<%def name="start(x, digits)">\
  Place ${x}_cursor = nowhere;
  index_t ${x}_rest = begin + ${x}_term;
% for digit in range(digits):
  index_t ${x}_digit${digit} = take(&${x}_rest, ${x}_map.columns.digits[${digit}].length);
  ${x}_cursor = stepped(${x}_cursor, ${x}_map.columns.digits[${digit}], ${x}_digit${digit});
% endfor
</%def>

## Moves it on by a step's terms.
<%def name="advance(x, digits)">\
    ${x}_cursor = moved(${x}_cursor, ${x}_stride.move);
% for digit in range(digits - 1):
<% length = f"{x}_map.columns.digits[{digit}].length" %>\
    ${x}_digit${digit} += ${x}_stride.digits[${digit}]${f" + {x}_carry{digit - 1}" if digit else ""};
    const bool ${x}_carry${digit} = ${x}_digit${digit} >= ${length};
    if (${x}_carry${digit}) {
      ${x}_digit${digit} -= ${length};
      ${x}_cursor = moved(${x}_cursor, ${x}_stride.carries[${digit}]);
    }
% endfor
</%def>
