!> A user's library on top of memferry.
module fields
  use memferry
  implicit none
  type(mfy_buffer) :: pressure
end module fields
