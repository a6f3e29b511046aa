/* What the module has found wrong with the arguments of the call that this thread is making. */
#include <stdarg.h>
#include <stdio.h>

#include "binding.h"

static _Thread_local mfy_status objection;
static _Thread_local char cause[256];

mfy_status mfy_fortran_object(mfy_status status, const char* message) {
  return mfy_fortran_objectf(status, "%s", message);
}

mfy_status mfy_fortran_objectf(mfy_status status, const char* format, ...) {
  if (objection != MFY_OK) return status;
  objection = status;
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  return status;
}

mfy_status mfy_fortran_outcome(mfy_status status) {
  if (objection == MFY_OK) return status;
  status = objection;
  objection = MFY_OK;
  return mfy_fail(status, cause);
}
