#pragma once

#include <string_view>

namespace towpath::testing {

/// A schema with one of everything, and a line of JSON that fills it.
inline constexpr const char* everything_schema = R"(
  namespace all;
  enum Colour : byte { Red = -1, Green, Blue }
  enum Rights : ulong (bit_flags) { Read, Write, Admin = 63 }
  struct Point { x:short; y:double; }
  struct Box (force_align:16) { corners:[Point:2]; colours:[Colour:2]; on:bool; }
  table Leaf { name:string (key); weight:float = 0.1; }
  union Thing { Leaf, Point, note:string }
  table Root {
    i8:byte; u8:ubyte; i16:short; u16:ushort; i32:int = 7; u32:uint; i64:long; u64:ulong;
    f32:float; f64:double; flag:bool = true; maybe:int = null; old:int (deprecated);
    colour:Colour = Blue; rights:Rights; text:string; box:Box; leaf:Leaf; child:Root;
    thing:Thing; things:[Thing]; bytes:[ubyte] (force_align:16); reals:[double]; texts:[string];
    points:[Point]; leaves:[Leaf]; inner:[ubyte] (nested_flatbuffer:"Leaf");
  }
  root_type Root;
  file_identifier "EVRY";)";

inline constexpr std::string_view everything_json =
    R"({"i8":-128,"u8":255,"i16":-32768,"u16":65535,"i32":-2147483648,"u32":4294967295,)"
    R"("i64":-9223372036854775808,"u64":18446744073709551615,"f32":0.1,)"
    R"("f64":0.30000000000000004,"flag":false,"maybe":0,"colour":"Red","rights":"Read Admin",)"
    R"("text":"Zürich 😀 \"\\\n\u0000","box":{"corners":[{"x":1,"y":-0.0},{"x":-2,"y":5e-324}],)"
    R"("colours":["Red","Blue"],"on":true},"leaf":{"name":"a","weight":"-Infinity"},)"
    R"("thing_type":"Point","thing":{"x":3,"y":1.7976931348623157e+308},)"
    R"("things_type":["note","NONE","Leaf"],"things":["hi",null,{"name":"","weight":"NaN"}],)"
    R"("bytes":[0,255],"reals":[],"texts":["",[255,0]],"points":[{"x":1,"y":2.0}],)"
    R"("leaves":[{"name":"a","weight":1.0},{"name":"b","weight":2.0}],)"
    R"("inner":{"name":"nested","weight":0.5}})";

}  // namespace towpath::testing
